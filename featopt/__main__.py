from featopt.cli import main

main()
