from tidelog.cli import main

main(prog_name="tidelog")
