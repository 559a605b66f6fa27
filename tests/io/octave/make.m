% Writes the files in this directory: octave-cli make.m
beta = reshape(1:24, 4, 3, 2) / 8;
h = beta(:, :, 1) - 1i * beta(:, :, 2);
mask = beta(:, :, 1) > 0.7;
thin = sparse(double(mask));
thin_mask = sparse(mask);
params.noise = 1e-13;
params.pilot.length = int32(20);
cells = {1, 2};
nothing = [];
range = 1:3;
identity = eye(3);
plain = beta(:, :, 1);
inside.mask = thin_mask;
names = {"beta", "h", "mask", "thin", "thin_mask", "params", "cells", "nothing"};

save_header_format_string("# Created by Octave");
save("-v6", "v6.mat", names{:});
save("-v7", "v7.mat", names{:});
save("-hdf5", "hdf5.h5", names{:});
save("-v7", "inside.mat", "inside");
save text.mat plain
for name = {"plain", "beta", "thin", "range", "identity"}
  save([name{1} ".txt"], name{1});
end
save -ascii ascii.txt plain
csvwrite("csvwrite.csv", h);
dlmwrite("dlmwrite.txt", plain, "\t", 2, 1);
