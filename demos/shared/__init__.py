"""What several demos need: flags, terminal output, plots and the training loop."""
