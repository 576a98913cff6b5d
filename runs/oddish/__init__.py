"""Running tasks on Oddish, through its command-line program."""
