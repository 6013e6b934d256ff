"""One run, and thousands of them on lanes and devices. Nothing here reads or prints."""
