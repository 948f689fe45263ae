"""Labels footage, and trains and evaluates quality estimators. Most modules need PyTorch."""
