"""Questions that `optimize` answers once they are put as a label: what fails, and what differs."""
