"""The PyTorch methods. Their settings can be read, and their files inspected, without PyTorch."""
