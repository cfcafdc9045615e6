arch: FPN
