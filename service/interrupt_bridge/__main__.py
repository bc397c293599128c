from interrupt_bridge.cli import main

main()
