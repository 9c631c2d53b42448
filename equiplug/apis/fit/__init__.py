"""``equiplug fit``: from a labelled folder to a model file and a report."""
