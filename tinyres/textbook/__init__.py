"""Why deep networks fail to train, and what fixes them: a textbook for one evening.

You need NumPy, matrix products, the chain rule, and mean and variance. Read in this order:

    1. tensor.py         backpropagation
    2. ops.py            the linear map, three activations and a loss
    3. conv.py           convolution, as a linear map on patches
    4. initializers.py   why gradients vanish or explode. First fix: weights of the right size
    5. layers.py         where the weights live, and how they learn
    6. collapse.py       the second way that depth fails: all examples come to look alike
    7. normalize.py      second fix: reset the signal in every layer
    8. residual.py       third fix: give the signal and the gradient a way around
    9. __main__.py       the failures and the fixes, measured

(slips.py holds only error messages. You can skip it, and every line that calls a `check_`.)

Run the last one with `python -m tinyres.textbook`. To experiment, copy this folder under any name,
say `mine`, and run `python -m mine`. It needs nothing but NumPy. With `--backend cupy` it runs on
a GPU.
"""
