"""Data set classes, with the file formats, pipeline steps and generators behind them."""
