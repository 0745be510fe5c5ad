"""The mathematics: arrays in, arrays out. Throughout, n counts rows and p counts features."""
