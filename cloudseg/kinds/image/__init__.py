"""Images, which are read, held out and predicted whole."""
