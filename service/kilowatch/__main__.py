from kilowatch.cli.main import main

main()
