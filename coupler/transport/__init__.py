"""Communication between the processes of one launch, through a directory on shared storage."""
