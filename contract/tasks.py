"""Celery's queues and task names. A message only wakes a worker; SQL says what is to be done."""

TRAIN_QUEUE = "train"
UPKEEP_QUEUE = "upkeep"

TRAIN_TASK = "owlstream.train"
UPKEEP_TASK = "owlstream.upkeep"
