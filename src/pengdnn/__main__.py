from pengdnn.cli import main

main()
