"""The program's entry point. Installed scripts name `cloudseg.cli.main`, so that path is released."""
