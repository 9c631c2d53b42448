"""Counts the detections that stay put when the channels of the test images are rolled."""

import argparse

from equiplug.cli import config
from equiplug.errors import InputError
from equiplug.evaluation.agreement import PIXEL_TOLERANCE, SCORE_TOLERANCE, hue_roll_agreement


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    config.add_arguments(parser)
    parser.add_argument("checkpoint", help="checkpoint file")
    args = parser.parse_args()
    try:
        runner = config.build_runner(config.load(args), ["test_dataloader"])
        runner.load_checkpoint(args.checkpoint, strict=True)
    except InputError as error:
        parser.error(str(error))
    kept, total = hue_roll_agreement(runner.model, runner.test_dataloader)
    if not total:
        parser.exit(1, "The detector found nothing, so there is nothing to compare\n")
    print(
        f"{kept} of {total} detections ({kept / total:.2%}) stay within "
        f"{PIXEL_TOLERANCE} pixel and {SCORE_TOLERANCE} in score"
    )


if __name__ == "__main__":
    main()
