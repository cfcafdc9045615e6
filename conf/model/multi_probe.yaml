# Several small heads on a vision transformer at several scales, trained side by side and averaged.
arch: MultiProbe
