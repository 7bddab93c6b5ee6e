"""The instruction of each DSPy signature, one text file each; ships as featopt.signatures."""
