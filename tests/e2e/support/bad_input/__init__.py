"""What api/test_bad_input.py makes its calls from."""
