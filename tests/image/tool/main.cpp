// image_tool FILE [WIDTH HEIGHT] writes the image, resized if asked, to stdout as a PPM.
#include <iostream>
#include <string>

#include "base/mapped_file.h"
#include "image/decode.h"

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 4) return 2;
  octavo::Picture picture = octavo::decode_image(octavo::MappedFile(argv[1]).text());
  if (argc == 4) picture = resized(std::move(picture), {std::stoi(argv[2]), std::stoi(argv[3])});
  std::cout << "P6 " << picture.size.width << ' ' << picture.size.height << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(picture.levels.data()), std::ssize(picture.levels));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
