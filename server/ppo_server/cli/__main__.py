from ppo_server.cli import main

main()
