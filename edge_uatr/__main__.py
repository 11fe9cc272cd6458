from edge_uatr.cli import main

main()
