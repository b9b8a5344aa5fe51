from reefcast.cli import main

main()
