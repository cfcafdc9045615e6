"""`task=objects`: each pixel says how far its object reaches, so objects may touch, overlap or lie in parts."""
