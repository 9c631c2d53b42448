"""Finds its way around a dataloader's config."""


def pipeline_of(loader: dict) -> list[dict]:
    """The steps, in place, beneath any wrappers around the data set."""
    dataset = loader["dataset"]
    while "pipeline" not in dataset and "dataset" in dataset:
        dataset = dataset["dataset"]
    return dataset.get("pipeline", [])


def find_step(steps: list[dict], kind: str) -> int:
    """The place of the first step whose type has ``kind`` in its name."""
    places = [i for i, other in enumerate(steps) if kind in str(other["type"])]
    if not places:
        raise ValueError(f"test_dataloader's pipeline has no {kind} step")
    return places[0]
