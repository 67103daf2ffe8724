"""Each feature through each interface that offers it, at the usual size and ten times it."""
