# Written by scripts/accuracy/search.py. Search calls layouts this near to its winner too close to call.
margin: 0.022
