"""The terminal face of tinyres: one question a file.

A demo's docstring begins with its question, and is what --help prints. Then comes the lesson, a
short program on the public API: the network, the measurement, the conclusion. Beside it are three
functions, which cli.py calls:

    add_arguments(parser)     its own flags; --seed, --backend, --plot and --json come for free
    run(args) -> dict         calls the lesson; the dict is what --json prints
    explain(result)           yields the sentences and tables to print, and the charts to draw

In place of `explain`, a demo may have its own `show(result)` and `plot(result, figure)`.

A demo is an ordinary script. Copy it anywhere, change it, and run it with the same flags.
"""
