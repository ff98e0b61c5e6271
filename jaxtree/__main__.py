from jaxtree._cli import main

main()
