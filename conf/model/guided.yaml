# A vision transformer predicts the masks, and the pixels correct their edges.
arch: Guided
