from dnrcli.cli.app import main

main()
