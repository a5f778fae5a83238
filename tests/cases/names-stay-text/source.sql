CREATE TABLE `a``; DROP %s` (`k'{{ 7*7 }}` VARCHAR(20) PRIMARY KEY, `100%` INT);
INSERT INTO `a``; DROP %s` VALUES ('\\'' OR 1 --', 1), ('{{ 7*7 }}', 2);
