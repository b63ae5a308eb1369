"""One step of each cell, and its derivative, for the sequences alive at that step.

Forward, `pre` and `act` are the step's rows of the reserve's two planes, with the input side already in
`pre`; `recurrent` holds R @ h + b_rec; `h` and `c` are updated in place.

Backward, `grad` is the step's rows of the workspace; `dh` and `dc` arrive as the gradients of this step's
states and leave as those of the previous step's.
"""
