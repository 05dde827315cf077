"""The parts of `tinyres explore`.

answers.py reads a question, run.py measures and trains its network, and page/ draws the answer.
Between Python and the page stands either server.py, on this machine, or page/worker.js, which runs
answers.py in the visitor's browser. export.py writes the folder for the latter.
"""
