"""What is written to disk, and how every earlier format of it is read."""
