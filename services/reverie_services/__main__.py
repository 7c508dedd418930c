from reverie_services.cli.main import main

main()
