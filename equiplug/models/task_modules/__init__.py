"""Box coders, assigners and samplers of the oriented heads."""
