"""The checks of `doctor`. `up` and `status` run some of them too."""
