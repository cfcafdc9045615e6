from cloudseg.cli.main import main

main()
