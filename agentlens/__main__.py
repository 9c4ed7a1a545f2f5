from agentlens.cli import main

main(prog_name="agentlens")
