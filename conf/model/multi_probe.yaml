# Several small heads on one or two vision transformers at several scales, trained side by side and averaged.
arch: MultiProbe
