"""What all models share: the task, the data, held-out bags, batches and calibration."""
