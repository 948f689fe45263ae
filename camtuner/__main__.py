from camtuner.cli.main import main

main()
