"""The commands. Each is the file of its name, with `add_flags(parser)` and `run(arguments)`, which may give a status.

Only the file of the command that was typed is imported, and torch only once that command runs a network.
"""

COMMANDS = {
    "train": "train, score on held-out images, write a report, and predict any test images",
    "prepare": "only decode and resize the images into the cache; resize=all does so for every size",
    "inspect": "check the data, print what was understood, and draw a contact sheet",
    "bench": "say where an epoch's time goes on this machine, and what to change",
    "export": "write a resized copy of the data set to output=FOLDER",
    "tune": "search ranges of settings, and test the winner on folds that the search never saw",
    "runs": "the leaderboard. Any RUN can be given by its name, or by the start of its hash",
    "errors": "where a run loses its score",
    "compare": "compare the runs under these folders, and write report.html in the first",
    "submit": "predict the test images, blend, write a submission and check it",
    "predict": "masks for any images: PNG files in a folder, or RLE in a .csv file",
    "evaluate": "score a model on a labelled folder, such as a test split",
    "pack": "write all that prediction needs, and nothing else, into one folder",
    "check": "would Kaggle accept this submission? Exits with 0 or 1",
    "score": "the score of a submission against a table of truth, or of a folder of masks against another",
}
