from coupler.cli import main

main()
