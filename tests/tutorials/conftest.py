collect_ignore_glob = ["*.py"]  # programs, not modules: tests/test_tutorials.py runs them
