"""Choosing the scale of the clusters from the points alone. `scale` takes these steps in turn.

1. `views` offers a few thousand points that show the data, from close up to far away.
2. `views` also asks whether they are clustered at all, and at roughly what radius.
3. `reference` says which cluster each point is probably in: by a `mixture` of Gaussians on a
   background, or by the graph of nearest neighbours where there is no background.
4. `width` finds the diameter that those clusters share, if they do.
5. `scale` finds the radius and count at which the method agrees best with the reference.

The rows of tracks are not independent, so `scale` has other steps 1 to 4 for them.
"""
