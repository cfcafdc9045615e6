arch: UnetPlusPlus
