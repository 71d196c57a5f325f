octavo_test_tool(image_tool tool/main.cpp octavo_image)
