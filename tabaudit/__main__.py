from tabaudit.cli.main import main

main()
